from curling.families import generate_layouts as generate_layouts
from curling.solver import certify_layouts as certify_layouts
