"""Every private or processor-specific torch call, and the choice of a device."""
