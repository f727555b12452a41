from sagactl.cli.main import main

main()
