cores: all
# pcaflow locks the results directory itself, with a lock that is released on a crash.
nolock: true
rerun-incomplete: true
# The default scheduler starts a solver for each choice, which takes longer than most jobs.
scheduler: greedy
# The default rate over a longer window. Each finished job adds a timer that wakes the scheduler once per window.
max-jobs-per-timespan: 500/5s
