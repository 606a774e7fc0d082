"""The prediction pipeline, on numpy: value scaling, routing by resolution, tiles and merging."""
