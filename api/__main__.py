from herdstream.cli.main import main

main()
