"""Okabe and Ito's palette, which colour-blind readers can tell apart."""

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#F0E442", "#000000")
BLUE, ORANGE, GREEN, PINK, RED, SKY, YELLOW, BLACK = COLOURS
