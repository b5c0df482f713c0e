"""`make drill`: failure scenarios under load, with and without Seawall."""
