SECTIONS {
	. = 0xffffffff81000000;
	.text : { _text = .; . += 0x1000; _stext = .; *(.text .text.*) . = ALIGN(16); _etext = .; }
	. = ALIGN(0x1000);
	.note.gnu.build-id : { *(.note.gnu.build-id) }
	.rodata : { *(.rodata*) }
	.bss : { *(.bss) }
	_end = .;
}
