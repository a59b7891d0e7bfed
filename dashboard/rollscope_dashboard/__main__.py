from rollscope_dashboard.cli import main

main()
