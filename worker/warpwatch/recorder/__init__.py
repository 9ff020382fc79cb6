"""What runs inside a recorded program. It never imports torch or Triton before the program does."""
