graph_scripts = ['text.js', 'tree.js', 'frames.js', 'graph.js']
assets = {
  'svg_css': ['svg.css', 'tip.css'],
  'svg_js': graph_scripts + ['svg.js'],
  'page_html': ['page.html'],
  'page_css': ['page.css', 'tip.css'],
  'page_js': graph_scripts + ['canvas.js', 'timeline.js', 'functions.js', 'page.js'],
}

flame_sources = files('columns.c', 'data.c', 'flame.c', 'palette.c', 'svg.c', 'tree.c')
foreach name, parts : assets
  inputs = []
  foreach part : parts
    inputs += files('../web' / part)
  endforeach
  flame_sources += custom_target(
    input: inputs,
    output: name + '.c',
    command: [find_program('embed.sh'), 'asset_' + name, '@INPUT@'],
    capture: true,
  )
endforeach

flame_dependencies = [base, profile, reader, xxhash, cc.find_library('m')]
flame = declare_dependency(
  dependencies: flame_dependencies,
  link_with: static_library('flame', flame_sources, dependencies: flame_dependencies),
)
