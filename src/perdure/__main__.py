from perdure._cli import main

main()
