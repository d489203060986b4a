"""Why a HOTA is low: the cause of every wrong or missing row, and what each cause costs."""
