from broker_server.cli import main

main(prog_name="broker-server")
