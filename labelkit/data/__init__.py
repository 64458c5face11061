"""Validated inputs. Ids and labels are converted to integer codes here, once."""
