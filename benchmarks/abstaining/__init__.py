"""How well real devices hold back wrong answers, and how good their advice is."""
