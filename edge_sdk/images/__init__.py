"""From images as people have them, and folders of them, to upright RGB pictures."""
