"""The little of DWARF that an audit needs: compile units, their producers and their address ranges."""
