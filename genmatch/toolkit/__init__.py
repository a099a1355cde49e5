"""What frontier, compare and the command may use besides the public names. It can change in any release."""
