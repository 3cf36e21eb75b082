from unstuck.cli.main import main

main()
