#!/bin/bash
# Usage: with-slurm.sh COMMAND...   Runs COMMAND against a temporary single-node Slurm (root only).
# Needs Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
# All daemons run in a private network namespace whose only interface is lo.
set -euo pipefail
if [ -z "${IN_SLURM_NS:-}" ]; then IN_SLURM_NS=1 exec unshare --net "$0" "$@"; fi
ip link set lo up
# getaddrinfo(AI_ADDRCONFIG) ignores 127.0.0.1 when deciding whether IPv4 is configured.
ip addr add 127.0.0.2/8 dev lo
SLURM_DIRECTORY=$(mktemp -d); chmod 755 "$SLURM_DIRECTORY"; mkdir "$SLURM_DIRECTORY/state" "$SLURM_DIRECTORY/spool"
HOST_NAME=$(hostname -s)
export SLURM_CONF=$SLURM_DIRECTORY/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=ci
SlurmctldHost=$HOST_NAME(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$SLURM_DIRECTORY/munge.sock
StateSaveLocation=$SLURM_DIRECTORY/state
SlurmdSpoolDir=$SLURM_DIRECTORY/spool
SlurmctldPidFile=$SLURM_DIRECTORY/slurmctld.pid
SlurmdPidFile=$SLURM_DIRECTORY/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
AccountingStorageType=accounting_storage/none
JobCompType=jobcomp/filetxt
JobCompLoc=$SLURM_DIRECTORY/jobcomp.txt
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
KillWait=5
ReturnToService=2
NodeName=$HOST_NAME NodeAddr=127.0.0.1 CPUs=4 RealMemory=4000
PartitionName=ci Nodes=ALL Default=YES MaxTime=60 State=UP
CONF
# The slurm-jobstep plugin drops SLURM_CONF before it calls srun; restore it.
mkdir "$SLURM_DIRECTORY/bin"
printf '#!/bin/sh\nSLURM_CONF=%s exec /usr/bin/srun "$@"\n' "$SLURM_CONF" > "$SLURM_DIRECTORY/bin/srun"
chmod +x "$SLURM_DIRECTORY/bin/srun"; export PATH=$SLURM_DIRECTORY/bin:$PATH
pids=()
stop_cluster() {
  set +e
  if [ -n "${is_ready:-}" ]; then
    scancel --partition=ci
    for _ in $(seq 60); do [ -z "$(squeue -h)" ] && break; sleep .25; done
  fi
  for pid in "${pids[@]}"; do kill "$pid"; wait "$pid"; done
  rm -rf "$SLURM_DIRECTORY"
}
trap stop_cluster EXIT
mungekey --create --keyfile "$SLURM_DIRECTORY/munge.key"
munged -F --socket "$SLURM_DIRECTORY/munge.sock" --key-file "$SLURM_DIRECTORY/munge.key" --pid-file "$SLURM_DIRECTORY/munged.pid" \
  --seed-file "$SLURM_DIRECTORY/munged.seed" --origin 127.0.0.1 2>"$SLURM_DIRECTORY/munged.log" & pids=($!)
for _ in $(seq 50); do [ -S "$SLURM_DIRECTORY/munge.sock" ] && break; sleep .1; done
slurmctld -D >"$SLURM_DIRECTORY/slurmctld.log" 2>&1 & pids=($! "${pids[@]}")
slurmd -D >"$SLURM_DIRECTORY/slurmd.log" 2>&1 & pids=($! "${pids[@]}")
echo "slurm: dir $SLURM_DIRECTORY, pids ${pids[*]}" >&2
for _ in $(seq 40); do
  [ "$(timeout 2 sinfo -h -o %T 2>/dev/null)" = idle ] && { is_ready=1; break; }
  for pid in "${pids[@]}"; do kill -0 "$pid" 2>/dev/null || break 2; done; sleep .25
done
[ -n "${is_ready:-}" ] || { tail -n 20 "$SLURM_DIRECTORY"/*.log >&2; exit 1; }
echo "slurm: up after ${SECONDS}s" >&2
"$@"
