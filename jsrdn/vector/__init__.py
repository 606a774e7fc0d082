"""Features in: GeoJSON, GeoPackage and Shapefile."""
