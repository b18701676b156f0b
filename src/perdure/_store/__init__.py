"""Everything that is stored: written once against `Database`, which `sqlite` and `postgres` implement."""
