"""Sources that the service fetches on a schedule: Movebank, Vectronic and watched folders."""
