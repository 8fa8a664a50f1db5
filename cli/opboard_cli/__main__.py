from opboard_cli.main import main

main()
