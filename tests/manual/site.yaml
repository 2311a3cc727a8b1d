# Zensical's settings. site_builder.py adds the navigation from docs/index.md.
site_name: taintwise
docs_dir: pages
site_dir: site
validation:
  invalid_links: true
  invalid_link_anchors: true
theme:
  # The default fonts come from another host.
  font: false
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
# Only syntax that GitHub also shows. Mermaid is left out, because its script comes from another host.
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as on GitHub.
      slugify: {object: pymdownx.slugs.slugify, kwds: {case: lower}}
