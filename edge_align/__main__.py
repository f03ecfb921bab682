from edge_align.cli.main import main

main()
