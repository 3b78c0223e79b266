from pa_tui.cli import main

main()
