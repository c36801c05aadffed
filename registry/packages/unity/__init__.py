"""Unity's ecosystem: Packages/manifest.json, packages-lock.json and package.json."""
