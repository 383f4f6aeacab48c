<plan format="hcclang-plan" version="1" name="idle" target="generic" origin="imported" counts="multiples" grain="4">
  <collective kind="custom" ranks="2" name="mine">
    <member id="0" inputs="2"/>
    <member id="1" inputs="1">
      <output id="0" combines="0:input[1] 1:input[0]"/>
      <output id="1"/>
    </member>
  </collective>
  <rank id="0"/>
  <rank id="1"/>
</plan>
