sources += files('follow.c', 'inference.c', )
