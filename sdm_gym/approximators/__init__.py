"""Linear, local function approximators: the sparse distributed memory, and tile coding."""
