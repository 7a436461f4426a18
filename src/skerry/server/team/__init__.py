"""What only a team's server has. A personal server loads none of it."""
