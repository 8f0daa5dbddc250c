from wirewitness.cli import main

main(prog_name="wirewitness")
