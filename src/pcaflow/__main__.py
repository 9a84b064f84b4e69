from pcaflow.cli.main import main

main()
