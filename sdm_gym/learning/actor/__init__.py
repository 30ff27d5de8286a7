"""Real-valued actions: an actor, and two critics that teach it."""
