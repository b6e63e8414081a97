from edge_sdk.cli import main

main(prog_name="edge-sdk")
