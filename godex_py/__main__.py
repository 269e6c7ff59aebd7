from godex_py.cli.main import main

main()
