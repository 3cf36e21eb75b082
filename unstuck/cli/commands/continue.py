from unstuck.cli.steering import command_line
from unstuck.cli.steering.giving import Order

command = command_line.command(Order.CONTINUE, "Let a paused change go on. A move has its old place in the queue.")
