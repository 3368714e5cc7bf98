from revl.cli import main

main()
