"""Services: instances that start in order, know of one another, and are kept up."""
