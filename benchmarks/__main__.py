from benchmarks.running import main

main(prog_name="python -m benchmarks")
