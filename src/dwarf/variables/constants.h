/* The numbers of the DWARF standard, and of LLVM's extensions, that only variables need. */
#pragma once

enum {
	DW_TAG_formal_parameter = 0x05,
	DW_TAG_pointer_type = 0x0f,
	DW_TAG_reference_type = 0x10,
	DW_TAG_typedef = 0x16,
	DW_TAG_ptr_to_member_type = 0x1f,
	DW_TAG_subrange_type = 0x21,
	DW_TAG_const_type = 0x26,
	DW_TAG_variable = 0x34,
	DW_TAG_volatile_type = 0x35,
	DW_TAG_restrict_type = 0x37,
	DW_TAG_rvalue_reference_type = 0x42,
	DW_TAG_template_alias = 0x43,
	DW_TAG_immutable_type = 0x4b,
};

enum {
	DW_AT_location = 0x02,
	DW_AT_byte_size = 0x0b,
	DW_AT_lower_bound = 0x22,
	DW_AT_upper_bound = 0x2f,
	DW_AT_count = 0x37,
	DW_AT_frame_base = 0x40,
	DW_AT_type = 0x49,
	DW_AT_loclists_base = 0x8c,
	DW_AT_LLVM_tag_offset = 0x3e03,
};

enum {
	DW_OP_addr = 0x03,
	DW_OP_deref = 0x06,
	DW_OP_reg0 = 0x50,
	DW_OP_reg31 = 0x6f,
	DW_OP_breg0 = 0x70,
	DW_OP_fbreg = 0x91,
	DW_OP_addrx = 0xa1,
	DW_OP_GNU_addr_index = 0xfb,
};

enum {
	DW_LLE_end_of_list,
	DW_LLE_base_addressx,
	DW_LLE_startx_endx,
	DW_LLE_startx_length,
	DW_LLE_offset_pair,
	DW_LLE_default_location,
	DW_LLE_base_address,
	DW_LLE_start_end,
	DW_LLE_start_length,
};
