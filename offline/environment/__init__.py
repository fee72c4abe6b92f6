"""`fit environment`: gathers a farm's hours, grazings and readings, and reports on the models fitted to them."""
