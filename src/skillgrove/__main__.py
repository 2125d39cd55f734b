from skillgrove.cli.app import main

main()
