"""Map files, tables and suite layouts."""
