"""The server's mind: the database says what should be, and a loop makes it so."""
