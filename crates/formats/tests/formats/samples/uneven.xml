<plan format="hcclang-plan" version="1" name="idle" target="generic" origin="recorded" counts="exactly" count="2" element-bytes="2" lengths="1 0 2 2" output-displacements="4 0; 0 1" grain="4">
  <collective kind="all2allv" ranks="2"/>
  <rank id="0"/>
  <rank id="1"/>
</plan>
