from streamf1._cli import main

main()
