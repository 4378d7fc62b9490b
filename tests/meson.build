subdir('bench')
subdir('unit')
subdir('fuzz')
subdir('programs')
