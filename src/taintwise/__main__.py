from taintwise.cli.main import main

main()
