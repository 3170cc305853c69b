from hwtui.cli.main import main

main()
