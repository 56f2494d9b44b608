from zonewise.cli import main

main()
