from hsirgb.cli import main

main()
