from a2e2_mm.cli import main

main()
